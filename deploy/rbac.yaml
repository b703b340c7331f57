# Rendered from deploy/chart by `make generate`.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tenon
  labels:
    app.kubernetes.io/instance: tenon
    app.kubernetes.io/name: tenon
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenon
  labels:
    app.kubernetes.io/instance: tenon
    app.kubernetes.io/name: tenon
rules:
  - apiGroups: [""]
    resources: [pods, limitranges, namespaces, persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch, patch, delete]
  - apiGroups: [""]
    resources: [events, pods/eviction]
    verbs: [create]
  # For pods that kubelets have rejected, and for a drain that has run out of time.
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [tenon-sysctls]
    verbs: [get, create, patch]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch, create]
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [list, watch, patch]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [karpenter.sh]
    resources: [nodepools/status, nodeclaims/status, nodeoverlays/status]
    verbs: [patch]
  # Needed to set blockOwnerDeletion where OwnerReferencesPermissionEnforcement is on.
  - apiGroups: [karpenter.sh]
    resources: [nodepools/finalizers, nodeclaims/finalizers]
    verbs: [update]
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses]
    verbs: [list, watch, patch]
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses/status]
    verbs: [patch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodeoverlays]
    verbs: [list, watch]
  - apiGroups: [tenon.sh]
    resources: [discounts, pauses, zoneavoidances]
    verbs: [list, watch]
  - apiGroups: [tenon.sh]
    resources: [discounts/status, pauses/status, zoneavoidances/status]
    verbs: [patch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers]
    verbs: [list, watch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers/status]
    verbs: [patch]
  # For the templates that buffers name.
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get]
  # For the cluster's DNS address.
  - apiGroups: [""]
    resources: [services]
    resourceNames: [kube-dns]
    verbs: [get]
  - apiGroups: [tenon.sh]
    resources: [nodeprofiles]
    verbs: [list, watch]
  - apiGroups: [tenon.sh]
    resources: [nodeprofiles/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tenon
  labels:
    app.kubernetes.io/instance: tenon
    app.kubernetes.io/name: tenon
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tenon}
subjects: [{kind: ServiceAccount, name: tenon, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tenon
  labels:
    app.kubernetes.io/instance: tenon
    app.kubernetes.io/name: tenon
  namespace: kube-system
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [tenon-daemon-sizes, tenon-history-0, tenon-history-1, tenon-history-2, tenon-history-3, tenon-history-4, tenon-history-5, tenon-history-6, tenon-history-7, tenon-history-8, tenon-history-9, tenon-history-10, tenon-history-11, tenon-history-12, tenon-history-13, tenon-history-14, tenon-history-15]
    verbs: [get, create, patch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [tenon-webhook]
    verbs: [get, create, patch]
  # Probes, placeholders and the webhook's check.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tenon
  labels:
    app.kubernetes.io/instance: tenon
    app.kubernetes.io/name: tenon
  namespace: kube-node-lease
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tenon-lease
  labels:
    app.kubernetes.io/instance: tenon
    app.kubernetes.io/name: tenon
  namespace: kube-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [karpenter-leader-election]
    verbs: [get, update]
  # RBAC cannot limit a plain create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tenon
  labels:
    app.kubernetes.io/instance: tenon
    app.kubernetes.io/name: tenon
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenon}
subjects: [{kind: ServiceAccount, name: tenon, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tenon
  labels:
    app.kubernetes.io/instance: tenon
    app.kubernetes.io/name: tenon
  namespace: kube-node-lease
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenon}
subjects: [{kind: ServiceAccount, name: tenon, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tenon-lease
  labels:
    app.kubernetes.io/instance: tenon
    app.kubernetes.io/name: tenon
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenon-lease}
subjects: [{kind: ServiceAccount, name: tenon, namespace: kube-system}]
