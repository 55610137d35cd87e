# A daemon on each GPU node, which pods reach through the node's /run/gpujobd.
# No cluster has run this file; see docs/containers.md.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gpujobd
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: gpujobd
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gpujobd
    spec:
      nodeSelector:
        nvidia.com/gpu.present: "true"
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      automountServiceAccountToken: false
      # The kubelet makes these folders for root alone.
      initContainers:
        - name: own-folders
          image: gpujobd:1.1
          command: [chown, "64900:64900", /run/gpujobd, /var/lib/gpujobd]
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              add: [CHOWN]
          volumeMounts:
            - {name: socket, mountPath: /run/gpujobd}
            - {name: log, mountPath: /var/lib/gpujobd}
      containers:
        - name: gpujobd
          image: gpujobd:1.1
          args: [--backend=cuda]
          resources:
            limits:
              nvidia.com/gpu: 1
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # The driver may have to compile the kernels first.
          startupProbe:
            exec:
              command: [gpuctl, status]
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            exec:
              command: [gpuctl, status]
            periodSeconds: 30
            timeoutSeconds: 20
          volumeMounts:
            - {name: socket, mountPath: /run/gpujobd}
            - {name: log, mountPath: /var/lib/gpujobd}
            - {name: cache, mountPath: /var/cache/gpujobd}
      volumes:
        - name: socket
          hostPath: {path: /run/gpujobd, type: DirectoryOrCreate}
        - name: log
          hostPath: {path: /var/lib/gpujobd, type: DirectoryOrCreate}
        - name: cache
          emptyDir: {}
