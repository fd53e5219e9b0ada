# Prometheus rules for the metrics of ctrlkit.Reporter. If you gave it a Prefix, put that in place of "trafficshift".
# Scrape with honor_labels, or the label namespace becomes exported_namespace. docs/on-call.md has the remedies.
groups:
- name: trafficshift
  rules:
  - alert: TrafficGoesToNoPods
    expr: trafficshift_router_state{reason=~"Emptied|Unserved"} == 1
    for: 1m
    labels: {severity: critical}
    annotations: {summary: "Requests of {{ $labels.namespace }}/{{ $labels.name }} go to a backend with no ready pod."}
  - alert: TrafficIsDiverted
    expr: trafficshift_router_state{reason="Diverted"} == 1
    for: 5m
    labels: {severity: warning}
    annotations: {summary: "A backend of {{ $labels.namespace }}/{{ $labels.name }} has no ready pod, and another carries its share."}
  - alert: TrafficShiftIsStuck
    expr: trafficshift_router_unfinished_seconds > 900
    labels: {severity: warning}
    annotations: {summary: "The traffic of {{ $labels.namespace }}/{{ $labels.name }} has not been as asked for 15 minutes."}
  - alert: RoutesKeepBeingOverwritten
    expr: increase(trafficshift_router_drift_total[15m]) > 5
    labels: {severity: warning}
    annotations: {summary: "Something keeps undoing the weights of a {{ $labels.kind }}."}
