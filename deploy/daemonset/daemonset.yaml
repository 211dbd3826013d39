apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: cubind
spec:
  selector:
    matchLabels: {app: cubind}
  template:
    metadata:
      labels: {app: cubind}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      # The daemon takes each PID namespace for a container, so this makes the pod one.
      shareProcessNamespace: true
      automountServiceAccountToken: false
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      securityContext:
        runAsUser: 0
        seccompProfile: {type: RuntimeDefault}
      containers:
        # Its image has cubind, and the toolkit that the pods use.
        - name: cubind
          image: app-base
          command: ["cubind", "--system", "--socket", "/run/cubind/socket",
                    "--dir", "/var/cache/cubind", "--remote", "redis://redis.cubind:6379",
                    "--sign-key", "/etc/cubind/cluster.key",
                    "--trust-key", "/etc/cubind/cluster.pub"]
          securityContext: &unprivileged
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # The daemon sizes its workers by these limits.
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {cpu: "4", memory: 8Gi}
          volumeMounts:
            - {name: socket, mountPath: /run/cubind}
            - {name: store, mountPath: /var/cache/cubind}
            - {name: keys, mountPath: /etc/cubind, readOnly: true}
        - name: metrics
          image: app-base
          command: ["cubinctl", "metrics", "--listen", ":9464"]
          env: [{name: CUBIND_SOCKET, value: /run/cubind/socket}]
          ports: [{name: metrics, containerPort: 9464}]
          securityContext: *unprivileged
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {memory: 64Mi}
          volumeMounts:
            - {name: socket, mountPath: /run/cubind, readOnly: true}
      volumes:
        - {name: socket, hostPath: {path: /run/cubind, type: DirectoryOrCreate}}
        - {name: store, hostPath: {path: /var/cache/cubind, type: DirectoryOrCreate}}
        - {name: keys, secret: {secretName: cubind-keys, defaultMode: 0400}}
