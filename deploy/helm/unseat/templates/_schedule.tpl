{{/*
When evictions may happen, and over what time the limits count: {interval, window}.

Upstream grants its limits once a run. So a run becomes a window, and the limits count over that window's length:
however the evictions are spread, there are never more than one run's worth for each run.
*/}}
{{- define "unseat.timing" -}}
{{- $flag := get (.Values.cmdOptions | default dict) "descheduling-interval" | toString }}
{{- $cronJob := or (eq .Values.kind "CronJob") (and .Values.schedule (ne .Values.kind "Deployment")) }}
{{- if not (has $flag (list "" "0" "0s")) }}
  {{- /* With this flag upstream's job never ends, so its schedule does not matter, unless a deadline ends it. */}}
  {{- if and $cronJob .Values.activeDeadlineSeconds }}
    {{- fail "schedule, activeDeadlineSeconds and cmdOptions.descheduling-interval together make a window; write it as deschedulerPolicy.unseat.windows, and remove the first two and kind" }}
  {{- end }}
  {{- include "unseat.interval" (list "cmdOptions.descheduling-interval" $flag) }}
{{- else if $cronJob }}
  {{- include "unseat.cron" (list (.Values.schedule | default "*/2 * * * *" | trim) (.Values.timeZone | default "UTC")) }}
{{- else }}
  {{- include "unseat.interval" (list "deschedulingInterval" (.Values.deschedulingInterval | default "5m" | toString)) }}
{{- end }}
{{- end }}

{{- define "unseat.interval" -}}
{{- $text := last . }}
{{- if not (and (regexMatch `^([0-9]+(\.[0-9]+)?(h|m|s|ms))+$` $text) (regexMatch "[1-9]" $text)) }}
  {{- fail (printf "%s: %q is not a duration above 0; write one like 5m or 24h" (first .) $text) }}
{{- end }}
{{- dict "interval" $text | toJson }}
{{- end }}

{{- define "unseat.cron" -}}
{{- $text := first . }}
{{- $macros := dict "@hourly" "0 * * * *" "@daily" "0 0 * * *" "@midnight" "0 0 * * *" "@weekly" "0 0 * * 0" "@monthly" "0 0 1 * *" "@yearly" "0 0 1 1 *" "@annually" "0 0 1 1 *" }}
{{- $fields := regexSplit `\s+` (get $macros $text | default $text | replace "?" "*") -1 }}
{{- if hasPrefix "@every " $text }}
  {{- include "unseat.interval" (list "schedule" (last $fields)) }}
{{- else if not (regexMatch `^([0-9*,/-]+ ){3}[0-9A-Za-z*,/-]+ [0-9A-Za-z*,/-]+$` (join " " $fields)) }}
  {{- fail (printf "schedule: %q is not a cron schedule of five fields; a zone goes in timeZone" $text) }}
{{- else }}
  {{- $minutes := include "unseat.minutes" (first $fields) | fromJsonArray }}
  {{- if regexMatch `^((\*|\*/1) ?){4}$` (rest $fields | join " ") }}
    {{- /* Round the clock and at least hourly, which only polls. */}}
    {{- dict "interval" (printf "%dm" (div (add 59 (len $minutes)) (len $minutes))) | toJson }}
  {{- else }}
    {{- $gap := 60 }}
    {{- $previous := sub (last $minutes) 60 }}
    {{- range $minutes }}{{ $gap = min $gap (sub . $previous) }}{{ $previous = . }}{{ end }}
    {{- $length := printf "%dm" $gap }}
    {{- dict "interval" $length "window" (dict "cron" (join " " $fields) "duration" $length "timeZone" (last .)) | toJson }}
  {{- end }}
{{- end }}
{{- end }}

{{/* The minutes that a cron field names, in order. */}}
{{- define "unseat.minutes" -}}
{{- $named := dict }}
{{- range splitList "," . }}
  {{- if not (regexMatch `^(\*|[0-5]?[0-9](-[0-5]?[0-9])?)(/0*[1-9][0-9]*)?$` .) }}
    {{- fail (printf "schedule: %q is not a minute, a range or a step" .) }}
  {{- end }}
  {{- $parts := splitList "/" (replace "*" "0-59" .) }}
  {{- $ends := splitList "-" (first $parts) }}
  {{- $stepped := eq (len $parts) 2 }}
  {{- $end := and $stepped (eq (len $ends) 1) | ternary "59" (last $ends) | atoi }}
  {{- $found := untilStep (first $ends | atoi) (add1 $end | int) ($stepped | ternary (last $parts) "1" | atoi) }}
  {{- if not $found }}{{ fail (printf "schedule: the minutes %q run backwards" .) }}{{ end }}
  {{- range $found }}{{ $_ := set $named (toString .) true }}{{ end }}
{{- end }}
{{- $minutes := list }}
{{- range until 60 }}{{ if hasKey $named (toString .) }}{{ $minutes = append $minutes . }}{{ end }}{{ end }}
{{- toJson $minutes }}
{{- end }}
