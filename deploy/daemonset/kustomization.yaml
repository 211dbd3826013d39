# One system daemon on each node. docs/kubernetes.md says what it shares.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - daemonset.yaml
