{{- /* Not in crds/, which Helm never upgrades, and which Helm 4 applies over Karpenter's own. */}}
{{- if .Values.crds.install }}
{{- range .Files.Get "files/crds.yaml" | splitList "\n---\n" }}
{{- $crd := fromYaml . }}
{{- $isNeeded := or (ne $.Values.provider "none") (eq $crd.spec.names.kind "NodeProfile") }}
{{- if and $isNeeded (include "tenon.mayOwn" (list $ $crd.apiVersion $crd.kind $crd.metadata.name)) }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
