apiVersion: v1
kind: Service
metadata:
  name: coordinator
spec:
  selector: {app.kubernetes.io/component: coordinator}
  ports:
    - {name: plait, port: 7440, targetPort: plait}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: coordinator
spec:
  replicas: 1 # two would be two separate clusters
  serviceName: coordinator
  selector:
    matchLabels: {app.kubernetes.io/component: coordinator}
  template:
    metadata:
      labels: {app.kubernetes.io/component: coordinator}
    spec:
      containers:
        - name: plait
          image: plait-cpu
          args: [serve]
          env:
            - {name: PLAIT_WORKERS, value: "0"}
            - {name: PLAIT_LISTEN, value: "tcp://0.0.0.0:7440"}
            - {name: PLAIT_KEY, value: /etc/plait/coordinator.key}
            - {name: PLAIT_STATE, value: /var/lib/plait/state}
          ports:
            - {name: plait, containerPort: 7440}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
          volumeMounts:
            - {name: key, mountPath: /etc/plait, readOnly: true}
            - {name: state, mountPath: /var/lib/plait}
      volumes:
        - name: key
          secret: {secretName: coordinator-key, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi} # all durable tensors, and the largest once more
