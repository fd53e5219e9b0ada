// Package model runs long random sequences of what controllers, users and the world do, on every
// provider, in memory. Its oracle follows requests to pods, and shares no code with the engine.
//
// go test runs a short seeded sample. -rapid.checks and -rapid.seed choose another; make soak does.
package model

import (
	"log"
	"os"
	"runtime/debug"
	"testing"

	"pgregory.net/rapid"

	"github.com/trafficshift/trafficshift/test/internal/gen"
)

func TestMain(m *testing.M) {
	if err := gen.Seed(40); err != nil {
		log.Fatal(err)
	}
	debug.SetGCPercent(800) // The heap is small, and collecting it would take a third of the time.
	os.Exit(m.Run())
}

func TestIstio(t *testing.T) { run(t, newIstio) }

func TestGatewayAPI(t *testing.T) { run(t, newGatewayAPI) }

func TestAppMesh(t *testing.T) { run(t, newAppMesh) }

func run(t *testing.T, newMesh func(*rapid.T) mesh) {
	t.Parallel()
	var total tally
	rapid.Check(t, func(t *rapid.T) {
		m := newMachine(t, newMesh(t), &total)
		for m.steps < leastSteps {
			t.Repeat(m.actions())
		}
		m.finish(t)
	})
	t.Logf("%+v", total)
	if total.done < total.sequences {
		t.Errorf("so few calls ended in Done that the run proves little: %+v", total)
	}
}

// leastSteps is the length of the shortest sequence.
const leastSteps = 25

// tally counts what a run has exercised.
type tally struct{ sequences, steps, calls, writes, done, refused int }
