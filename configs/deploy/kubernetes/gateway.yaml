apiVersion: apps/v1
kind: Deployment
metadata:
  name: antiphon
spec:
  selector:
    matchLabels:
      app: antiphon
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app: antiphon
    spec:
      terminationGracePeriodSeconds: 315  # the pause before SIGTERM, the drain, and some to spare
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: gateway
          image: antiphon
          args: [serve, --config, vllm]
          env:
            - name: ANTIPHON_SERVER__API_KEY
              valueFrom:
                secretKeyRef:
                  name: antiphon
                  key: api-key
            - name: ANTIPHON_SERVER__MAX_CALLS  # measure it with `antiphon bench load`
              value: "6"
            - name: ANTIPHON_SERVER__DRAIN_S
              value: "300"
            - name: ANTIPHON_LLM__BASE_URL
              value: http://vllm:8000/v1
          ports:
            - name: http
              containerPort: 8765
          resources:
            # Equal, since a caller hears it when a gateway loses its CPU. Thread counts follow the limit.
            requests: {cpu: "4", memory: 2Gi}
            limits: {cpu: "4", memory: 2Gi}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            terminationGracePeriodSeconds: 10  # calls on a hung engine are not worth draining
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"]  # until the Service has stopped sending calls here
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: traces
              mountPath: /traces
      volumes:
        - name: traces  # they go with the pod; set traces.otlp_endpoint to keep them
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: antiphon
spec:
  selector:
    app: antiphon
  ports:
    - name: http
      port: 8765
      targetPort: http
