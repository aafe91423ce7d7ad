# Lets every worker read weights from the claim `plait-data`, which must allow many readers.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - path: workers.yaml
    target: {kind: Deployment}
