# A daemon on each node. An abstract socket belongs to a network namespace, so the daemon serves
# only pods that have hostNetwork and are in group 7400.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: hlod-node}
spec:
  selector:
    matchLabels: {app: hlod-node}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {app: hlod-node}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "7401"}
    spec:
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      nodeSelector: {kubernetes.io/os: linux, kubernetes.io/arch: amd64}
      tolerations: [{operator: Exists, effect: NoSchedule}]
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 7400
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: hlod
          image: hlod
          args: [--pool=hlod-pool.hlod.svc:7400, --monitor=0.0.0.0:7401]
          ports:
            - {name: monitor, containerPort: 7401}
          readinessProbe:
            httpGet: {path: /healthz, port: monitor}
          livenessProbe:
            httpGet: {path: /healthz, port: monitor}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 100m, memory: 512Mi, ephemeral-storage: 12Gi}
            # The daemon compiles by itself while the pool is unreachable.
            limits: {memory: 8Gi}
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
              - configMap: {name: hlod-node}
              - secret:
                  name: hlod-host-tls
                  items:
                    - {key: tls.crt, path: tls/tls.crt}
                    - {key: tls.key, path: tls/tls.key}
                    - {key: ca.crt, path: tls/ca.crt}
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
