# accelmon on every Linux node. Set the image, and add a nodeSelector for the nodes that have devices.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: accelmon
  labels:
    app.kubernetes.io/name: accelmon
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: accelmon
  template:
    metadata:
      labels:
        app.kubernetes.io/name: accelmon
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9477"
    spec:
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
          effect: NoSchedule
      automountServiceAccountToken: false
      # A service named accelmon would otherwise add variables that start with ACCELMON_.
      enableServiceLinks: false
      # Drivers name the processes on a device by the node's ids.
      hostPID: true
      containers:
        - name: accelmon
          image: accelmon:0.4.0
          args: ["serve", "--http=0.0.0.0:9477"]
          ports:
            - name: http
              containerPort: 9477
          securityContext:
            # It opens devices that are not allocated to it. With fewer privileges it would also claim each Ascend NPU
            # for its own mount namespace, and lock other pods out.
            privileged: true
          resources:
            requests:
              cpu: 20m
              memory: 128Mi
            limits:
              # Compiling a Python plugin takes about 375 MiB, beside the daemon and its other workers.
              memory: 1Gi
          # The first start of each release compiles the built-in plugins before it answers.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          volumeMounts:
            - {name: config, mountPath: /etc/accelmon, readOnly: true}
            - {name: plugins, mountPath: /etc/accelmon/plugins, readOnly: true}
            - {name: commands, mountPath: /etc/accelmon/commands, readOnly: true}
            - {name: credentials, mountPath: /etc/accelmon/credentials, readOnly: true}
            - {name: state, mountPath: /var/lib/accelmon}
            # The folder, since the kubelet makes a new socket at each start.
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
      volumes:
        - name: config
          configMap: {name: accelmon-config, optional: true}
        - name: plugins
          configMap: {name: accelmon-plugins, optional: true}
        - name: commands
          configMap: {name: accelmon-commands, optional: true, defaultMode: 493}
        - name: credentials
          secret: {secretName: accelmon-credentials, optional: true, defaultMode: 256}
        # On the node, so that a hardware fault is remembered when the pod is replaced.
        - name: state
          hostPath: {path: /var/lib/accelmon, type: DirectoryOrCreate}
        - name: pod-resources
          hostPath: {path: /var/lib/kubelet/pod-resources, type: Directory}
