{{- $name := include "tenon.fullname" . }}
{{- $subject := printf "{kind: ServiceAccount, name: %s, namespace: %s}" (include "tenon.serviceAccount" .) .Release.Namespace }}
{{- if .Values.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "tenon.serviceAccount" . }}
  labels: {{- include "tenon.labels" . | nindent 4 }}
  namespace: {{ .Release.Namespace }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "tenon.metadata" . | nindent 2 }}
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
  {{- if .Values.webhook.enabled }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [tenon-sysctls]
    verbs: [get, create, patch]
  {{- end }}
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
  {{- if ne .Values.provider "none" }}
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
  {{- end }}
  - apiGroups: [tenon.sh]
    resources: [nodeprofiles]
    verbs: [list, watch]
  - apiGroups: [tenon.sh]
    resources: [nodeprofiles/status]
    verbs: [patch]
  {{- if eq (toString .Values.steering) "bind" }}
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  {{- end }}
  {{- if .Values.surge }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, patch]
  {{- end }}
  {{- if .Values.dryRunDaemons }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
  {{- end }}
  {{- with .Values.additionalClusterRoleRules }}{{ toYaml . | nindent 2 }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "tenon.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: [{{ $subject }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "tenon.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [tenon-daemon-sizes{{ range until 16 }}, tenon-history-{{ . }}{{ end }}]
    verbs: [get, create, patch]
  {{- if .Values.webhook.enabled }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [tenon-webhook]
    verbs: [get, create, patch]
  {{- end }}
  # Probes, placeholders and the webhook's check.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "tenon.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{{ $subject }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "tenon.metadata" . | nindent 2 }}
  namespace: kube-node-lease
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "tenon.metadata" . | nindent 2 }}
  namespace: kube-node-lease
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{{ $subject }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-lease
  labels: {{- include "tenon.labels" . | nindent 4 }}
  namespace: {{ include "tenon.leaseNamespace" . }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "tenon.leaseName" . }}]
    verbs: [get, update]
  # RBAC cannot limit a plain create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-lease
  labels: {{- include "tenon.labels" . | nindent 4 }}
  namespace: {{ include "tenon.leaseNamespace" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-lease}
subjects: [{{ $subject }}]
