apiVersion: apps/v1
kind: Deployment
metadata:
  name: cpu-workers
spec:
  replicas: 3
  selector:
    matchLabels: {app.kubernetes.io/component: worker, plait/pool: cpu}
  template:
    metadata:
      labels: {app.kubernetes.io/component: worker, plait/pool: cpu}
    spec:
      containers:
        - name: plait
          image: plait-cpu
          env:
            - {name: PLAIT_DEVICE, value: cpu}
          resources: # a worker takes its threads and its memory from these
            limits: {cpu: "2", memory: 4Gi}
