apiVersion: apps/v1
kind: Deployment
metadata:
  name: server
spec:
  selector:
    matchLabels: {app: server}
  template:
    metadata:
      labels: {app: server}
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: cubind
          image: cubind
          command: [cp, -R, /cubind/bin, /cubind/lib, /opt/cubind]
          securityContext: &unprivileged
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 50m, memory: 16Mi}
            limits: {memory: 128Mi}
          volumeMounts:
            - {name: cubind, mountPath: /opt/cubind}
      containers:
        # The image and its command are unchanged.
        - name: server
          image: server
          envFrom:
            - configMapRef: {name: cubind}
            # For a password or S3's credentials.
            - secretRef: {name: cubind-remote, optional: true}
          env:
            - {name: HOME, value: /home/server}
            - {name: USER, value: server}
          lifecycle:
            # The daemon finishes its uploads before it stops.
            preStop:
              exec:
                command: [/opt/cubind/bin/cubinctl, stop]
          securityContext: *unprivileged
          resources:
            limits: {nvidia.com/gpu: 1}
          volumeMounts:
            - {name: cubind, mountPath: /opt/cubind, readOnly: true}
            - {name: cubind-store, mountPath: /var/cache/cubind}
            - {name: cubind-keys, mountPath: /etc/cubind, readOnly: true}
            # Compilers and frameworks write to these two, with or without cubind.
            - {name: home, mountPath: /home/server}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: cubind, emptyDir: {}}
        - {name: cubind-store, emptyDir: {}}
        - {name: cubind-keys, secret: {secretName: cubind-keys, defaultMode: 0440}}
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
