# Lets Tenon bind pods, for --steering=bind. Whoever can do that can put any pending pod on any node.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: tenon-bind}
rules:
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: tenon-bind}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tenon-bind}
subjects:
  - {kind: ServiceAccount, name: tenon, namespace: kube-system}
