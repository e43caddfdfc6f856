apiVersion: v1
kind: Service
metadata: {name: hlod-pool}
spec:
  selector: {app: hlod-balancer}
  ports:
    - {name: grpc, port: 7400}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: hlod-balancer}
spec:
  replicas: 2
  selector:
    matchLabels: {app: hlod-balancer}
  template:
    metadata:
      labels: {app: hlod-balancer}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "7401"}
    spec:
      terminationGracePeriodSeconds: 90
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 7400
        fsGroup: 7400
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: hlod-balancer}
      containers:
        - name: haproxy
          image: docker.io/library/haproxy:2.6
          env:
            - {name: HLOD_POOL_NAME, value: hlod-pool.hlod.svc}
            - {name: HLOD_MEMBER_DOMAIN, value: hlod-members.hlod.svc.cluster.local}
          ports:
            - {name: grpc, containerPort: 7400}
            - {name: monitor, containerPort: 7401}
          readinessProbe:
            httpGet: {path: /healthz, port: monitor}
            # The balancer needs this long to find its members.
            initialDelaySeconds: 5
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: monitor}
          resources:
            requests: {cpu: 1, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /usr/local/etc/haproxy}
            - {name: tls, mountPath: /etc/hlod/tls}
      volumes:
        - {name: config, configMap: {name: hlod-balancer}}
        - {name: tls, secret: {secretName: hlod-pool-tls, defaultMode: 0440}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: hlod-balancer}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: hlod-balancer}
