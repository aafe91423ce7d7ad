# A patch, with what both pools share.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      terminationGracePeriodSeconds: 60 # more than PLAIT_DRAIN
      containers:
        - name: plait
          args: [worker]
          env:
            - {name: PLAIT_ADDRESS, value: "tcp://coordinator:7440"}
            - {name: PLAIT_KEY, value: /etc/plait/worker.key}
            - {name: PLAIT_DRAIN, value: "50"}
            - {name: PLAIT_WAIT, value: "900"} # for a coordinator whose volume moves to another node
          volumeMounts:
            - {name: key, mountPath: /etc/plait, readOnly: true}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: key
          secret: {secretName: worker-key, defaultMode: 0440}
        - name: shm # a pod's own 64 MB are too few for NCCL
          emptyDir: {medium: Memory, sizeLimit: 1Gi}
