package plane

import (
	"context"
	"errors"
	"time"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/controller/certificates/rootcacertpublisher"
	"k8s.io/kubernetes/pkg/controller/clusterroleaggregation"
	"k8s.io/kubernetes/pkg/controller/daemon"
	"k8s.io/kubernetes/pkg/controller/deployment"
	"k8s.io/kubernetes/pkg/controller/endpointslice"
	"k8s.io/kubernetes/pkg/controller/job"
	"k8s.io/kubernetes/pkg/controller/replicaset"
	"k8s.io/kubernetes/pkg/controller/serviceaccount"
	"k8s.io/kubernetes/pkg/controller/statefulset"
	"k8s.io/kubernetes/pkg/controller/ttlafterfinished"
	"k8s.io/kubernetes/pkg/controller/volume/pvcprotection"
	"k8s.io/kubernetes/pkg/controller/volume/pvprotection"

	"dunnage.dev/dunnage/internal/sandbox/backend"
)

const workers = 4

type controller interface {
	Run(ctx context.Context, workers int)
}

// startControllers starts the stock controllers and every shared informer.
func startControllers(
	ctx context.Context, config *rest.Config, client *kubernetes.Clientset, shared informers.SharedInformerFactory, backends *backend.Backends,
) error {
	// The default delays protect a large cluster, but with them a failing Job would take ten minutes.
	job.SyncJobBatchPeriod = 20 * time.Millisecond
	job.DefaultJobPodFailureBackOff, job.MaxJobPodFailureBackOff = 100*time.Millisecond, time.Second

	objects, err := metadata.NewForConfig(config)
	if err != nil {
		return err
	}
	var (
		controllers []controller
		failures    error
	)
	add := func(c controller, err error) {
		controllers, failures = append(controllers, c), errors.Join(failures, err)
	}
	log, core, apps, jobs := klog.FromContext(ctx), shared.Core().V1(), shared.Apps().V1(), shared.Batch().V1().Jobs()
	add(serviceaccount.NewServiceAccountsController(log, core.ServiceAccounts(), core.Namespaces(), client,
		serviceaccount.DefaultServiceAccountsControllerOptions()))
	add(rootcacertpublisher.NewPublisher(core.ConfigMaps(), core.Namespaces(), client, config.CAData))
	add(clusterroleaggregation.NewClusterRoleAggregation(shared.Rbac().V1().ClusterRoles(), client.RbacV1()), nil)
	add(deployment.NewDeploymentController(ctx, apps.Deployments(), apps.ReplicaSets(), core.Pods(), client))
	add(replicaset.NewReplicaSetController(ctx, apps.ReplicaSets(), core.Pods(), client, replicaset.BurstReplicas), nil)
	add(statefulset.NewStatefulSetController(ctx, core.Pods(), apps.StatefulSets(), core.PersistentVolumeClaims(),
		apps.ControllerRevisions(), client), nil)
	add(daemon.NewDaemonSetsController(ctx, apps.DaemonSets(), apps.ControllerRevisions(), core.Pods(), core.Nodes(), client,
		flowcontrol.NewBackOff(time.Second, time.Minute)))
	add(job.NewController(ctx, client, core.Pods(), jobs, nil, nil))
	add(ttlafterfinished.New(ctx, jobs, client), nil)
	add(endpointslice.NewController(ctx, core.Pods(), core.Services(), core.Nodes(),
		shared.Discovery().V1().EndpointSlices(), 100, client, 0), nil)
	add(pvcprotection.NewPVCProtectionController(log, core.PersistentVolumeClaims(), core.Pods(), client))
	add(pvprotection.NewPVProtectionController(log, core.PersistentVolumes(), client))
	add(newNamespaceController(ctx, client, objects, core.Namespaces()))
	add(newCollector(ctx, client, objects, backends.APIInformers()))
	if failures != nil {
		return failures
	}
	shared.Start(ctx.Done())
	for _, c := range controllers {
		go c.Run(ctx, workers)
	}
	return nil
}
