# plait's pods reach only each other and DNS, and are reached only by clients and monitors that bear a label.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: every-pod
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: plait}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {plait/monitoring: "true"}
      ports:
        - port: 9440
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: plait}
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: coordinator
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: coordinator}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: worker}
        - namespaceSelector: {}
          podSelector:
            matchLabels: {plait/client: "true"}
      ports:
        - port: 7440
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: workers
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: worker}
  ingress:
    # On any port, since NCCL and the mesh pick free ones.
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: worker}
