# A coordinator and two pools of workers. docs/deploying.md says how to make their images and keys.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: plait

resources:
  - namespace.yaml
  - coordinator.yaml
  - cpu-workers.yaml
  - gpu-workers.yaml
  - network-policy.yaml

patches:
  - path: every-pod.yaml
    target: {kind: StatefulSet|Deployment}
  - path: every-worker.yaml
    target: {kind: Deployment}

labels:
  - pairs: {app.kubernetes.io/name: plait}
    includeTemplates: true

# Add `newName` with your registry.
images:
  - {name: plait-cpu, newTag: 0.1.0}
  - {name: plait-cuda, newTag: 0.1.0}
