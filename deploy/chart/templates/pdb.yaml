apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- $metadata := include "tenon.metadata" . | fromYaml }}
  {{- with .Values.podDisruptionBudget.name }}{{ $_ := set $metadata "name" . }}{{ end }}
  {{- toYaml $metadata | nindent 2 }}
  namespace: {{ .Release.Namespace }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "tenon.selector" . | nindent 6 }}
