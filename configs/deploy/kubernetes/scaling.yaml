# The metric comes from Prometheus, through prometheus-adapter. docs/deployment.md has the rule.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: antiphon
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: antiphon
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: Pods
      pods:
        metric:
          name: antiphon_active_calls
        target:
          type: AverageValue
          averageValue: "4"  # two thirds of max_calls, which leaves room while a new pod warms up
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 600
      policies:
        - type: Pods
          value: 1
          periodSeconds: 300  # one drain at a time
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: antiphon
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app: antiphon
