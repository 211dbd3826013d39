# A service with a daemon in each pod, and a signed remote. docs/kubernetes.md shows an overlay.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
configMapGenerator:
  - name: cubind
    literals:
      - LD_PRELOAD=/opt/cubind/lib/libcubind-dropin.so
      - CUBIND_DIR=/var/cache/cubind
      - CUBIND_REMOTE=redis://redis.cubind:6379
      - CUBIND_SIGN_KEY=/etc/cubind/cluster.key
      - CUBIND_TRUST_KEY=/etc/cubind/cluster.pub
