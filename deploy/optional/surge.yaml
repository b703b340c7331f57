# Lets Tenon take a pod with the label tenon.sh/surge out of its ReplicaSet. RBAC cannot limit that to
# labels and owners, and whoever can patch a pod can change its image.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: tenon-surge}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: tenon-surge}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tenon-surge}
subjects:
  - {kind: ServiceAccount, name: tenon, namespace: kube-system}
