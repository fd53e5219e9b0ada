package kruise_test

import (
	"log"

	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/trafficshift/trafficshift/plugins/kruise"
)

// A fork does this where it sets up its Rollout controller.
func Example() {
	var mgr manager.Manager
	var rollouts controller.Controller

	tasks, err := kruise.New(mgr, kruise.Options{})
	if err != nil {
		log.Fatal(err)
	}
	if err := rollouts.Watch(tasks.Source(), &handler.EnqueueRequestForObject{}); err != nil {
		log.Fatal(err)
	}
}
