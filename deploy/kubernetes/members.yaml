# The members keep no state. They are a StatefulSet only for its stable names, which let every
# balancer give each member the same place on its hash ring.
apiVersion: v1
kind: Service
metadata: {name: hlod-members}
spec:
  clusterIP: None
  selector: {app: hlod-member}
  ports:
    - {name: grpc, port: 7400}
    - {name: monitor, port: 7401}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: hlod-member}
spec:
  serviceName: hlod-members
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: hlod-member}
  template:
    metadata:
      labels: {app: hlod-member}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "7401"}
    spec:
      # This covers drain_seconds, and then the last uploads.
      terminationGracePeriodSeconds: 90
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 7400
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: hlod-member}
      containers:
        - name: hlod
          image: hlod
          envFrom:
            # HLOD_REMOTE_CACHE, and AWS keys unless the pod or its node has a role.
            - secretRef: {name: hlod-storage}
          ports:
            - {name: grpc, containerPort: 7400}
            - {name: monitor, containerPort: 7401}
          readinessProbe:
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: monitor}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 8, memory: 16Gi, ephemeral-storage: 24Gi}
            # The daemon derives its workers, and their memory, from this limit.
            limits: {memory: 32Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/hlod}
            - {name: cache, mountPath: /var/cache/hlod}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          projected:
            defaultMode: 0440
            sources:
              - configMap: {name: hlod-member}
              - secret:
                  name: hlod-pool-tls
                  items:
                    - {key: tls.crt, path: tls/tls.crt}
                    - {key: tls.key, path: tls/tls.key}
                    - {key: ca.crt, path: tls/ca.crt}
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: hlod-member}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: hlod-member}
  minReplicas: 3
  # haproxy.cfg lists no more members than this.
  maxReplicas: 16
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
  behavior:
    # Compiles come in bursts, and each change of size moves keys to other members.
    scaleDown:
      stabilizationWindowSeconds: 1800
      policies: [{type: Pods, value: 1, periodSeconds: 300}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: hlod-member}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: hlod-member}
