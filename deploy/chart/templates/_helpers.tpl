{{- define "tenon.name" -}}
{{ .Values.nameOverride | default .Chart.Name }}
{{- end }}

{{- define "tenon.fullname" -}}
{{- $name := include "tenon.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- .Values.fullnameOverride | default $joined | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "tenon.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (include "tenon.fullname" .) }}
{{- end }}

{{- define "tenon.selector" -}}
app.kubernetes.io/name: {{ include "tenon.name" . }}
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "tenon.labels" -}}
{{ merge (include "tenon.selector" . | fromYaml) .Values.additionalLabels | toYaml }}
{{- end }}

{{/* The name, labels and annotations of an object that there is one of. */}}
{{- define "tenon.metadata" -}}
name: {{ include "tenon.fullname" . }}
labels: {{- include "tenon.labels" . | nindent 2 }}
{{- with .Values.additionalAnnotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "tenon.leaseName" -}}
{{ .Values.leaderElection.name | default (eq .Values.provider "none" | ternary "tenon-leader-election" "karpenter-leader-election") }}
{{- end }}

{{- define "tenon.leaseNamespace" -}}
{{ .Values.leaderElection.namespace | default .Release.Namespace }}
{{- end }}

{{- define "tenon.image" -}}
{{- with .Values.controller.image -}}
{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ with .digest }}@{{ . }}{{ end }}
{{- end }}
{{- end }}

{{/* The controller's variables. Empty settings and those that controller.env sets are left out. */}}
{{- define "tenon.variables" -}}
{{- $variables := dict
  "TENON_PROVIDER" .Values.provider
  "TENON_STEERING" (.Values.steering | default "off")
  "TENON_DRY_RUN_DAEMONS" .Values.dryRunDaemons
  "TENON_REPORT_ONLY" (join "," .Values.reportOnly)
  "TENON_EVICTION_PRICE" .Values.evictionPrice
  "TENON_ATTRITION" .Values.attrition
  "TENON_LOOK_AHEAD" .Values.lookAhead
  "LOG_LEVEL" .Values.logLevel
  "LOG_OUTPUT_PATHS" (without (.Values.logOutputPaths | default list) "stdout" | join ",")
  "LOG_ERROR_OUTPUT_PATHS" (without (.Values.logErrorOutputPaths | default list) "stderr" | join ",")
  "METRICS_PORT" .Values.controller.metrics.port
  "HEALTH_PROBE_PORT" .Values.controller.healthProbe.port
  "LEADER_ELECTION_NAME" (include "tenon.leaseName" .)
  "LEADER_ELECTION_NAMESPACE" (include "tenon.leaseNamespace" .) }}
{{- $_ := set $variables "TENON_WEBHOOK_PORT" (.Values.webhook.enabled | ternary .Values.webhook.port 0) }}
{{- if .Values.webhook.enabled }}
{{- $_ := set $variables "TENON_WEBHOOK_SERVICE" (include "tenon.fullname" .) }}
{{- end }}
{{- range $name, $value := .Values.settings }}
{{- if kindIs "map" $value }}
{{- $gates := list }}
{{- range $gate, $isOn := $value }}{{ $gates = append $gates (printf "%s=%v" (title $gate) $isOn) }}{{ end }}
{{- $value = join "," $gates }}
{{- end }}
{{- $_ := set $variables (eq $name "reservedENIs" | ternary "RESERVED_ENIS" (snakecase $name | upper)) $value }}
{{- end }}
{{- range .Values.controller.env }}{{ $_ := unset $variables .name }}{{ end }}
{{- range $name, $value := $variables }}
{{- if and (not (kindIs "invalid" $value)) (ne (toString $value) "") }}
- {name: {{ $name }}, value: {{ tpl (toString $value) $ | quote }}}
{{- end }}
{{- end }}
{{- end }}

{{/* Gives the pods' own selector to each of .terms that has none. */}}
{{- define "tenon.selectOwnPods" -}}
{{- range .terms }}
{{- $term := .podAffinityTerm | default . }}
{{- if not $term.labelSelector }}
{{- $_ := set $term "labelSelector" (dict "matchLabels" (include "tenon.selector" $.root | fromYaml)) }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes the root, an apiVersion, a kind and a name. Empty if that object exists and is not this release's. */}}
{{- define "tenon.mayOwn" -}}
{{- $release := (first .).Release }}
{{- $found := lookup (index . 1) (index . 2) "" (index . 3) }}
{{- $marks := dig "metadata" "annotations" (dict) $found }}
{{- $owner := printf "%s/%s" (get $marks "meta.helm.sh/release-namespace") (get $marks "meta.helm.sh/release-name") }}
{{- if or (not $found) (eq $owner (printf "%s/%s" $release.Namespace $release.Name)) }}true{{ end }}
{{- end }}
