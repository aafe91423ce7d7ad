# One batch job under Kubeflow's MPI Operator. It runs job.json on the ReadWriteMany claim `plait-data`, and writes the
# outputs there. For GPUs, use the CUDA image and give each worker as many as `slotsPerWorker`.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: plait
spec:
  slotsPerWorker: 1
  sshAuthMountPath: /home/plait/.ssh
  launcherCreationPolicy: WaitForWorkersReady
  runPolicy:
    cleanPodPolicy: Running
    backoffLimit: 2
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        metadata:
          labels: {plait/mpijob: plait}
        spec:
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: &pod-security
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: launcher
              image: &image plait-mpijob:0.1.0
              command: [mpirun, --bind-to, none, plait, run, /data/job.json]
              resources:
                limits: {cpu: 500m, memory: 256Mi}
              securityContext: &container-security
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: tmp, mountPath: /tmp}
          volumes:
            - {name: tmp, emptyDir: {}}
    Worker:
      replicas: 3
      template:
        metadata:
          labels: {plait/mpijob: plait}
        spec:
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: *pod-security
          containers:
            - name: worker
              image: *image
              command: [/usr/sbin/sshd, -D, -e]
              readinessProbe:
                tcpSocket: {port: 2222}
                periodSeconds: 2
              resources:
                limits: {cpu: "2", memory: 4Gi}
              securityContext: *container-security
              volumeMounts:
                - {name: data, mountPath: /data}
                - {name: shm, mountPath: /dev/shm}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: plait-data}
            - name: shm
              emptyDir: {medium: Memory, sizeLimit: 1Gi}
            - {name: tmp, emptyDir: {}}
---
# MPI's traffic is neither encrypted nor authenticated, so only the job's own pods may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: plait-mpijob
spec:
  podSelector:
    matchLabels: {plait/mpijob: plait}
  ingress:
    - from:
        - podSelector:
            matchLabels: {plait/mpijob: plait}
