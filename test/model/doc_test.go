// Package model runs long random sequences of what controllers, users and the world do, on every
// provider, in memory. Its oracle follows requests to pods, and shares no code with the engine.
//
// go test runs a short seeded sample. -rapid.checks and -rapid.seed choose another, as make soak does.
package model

import (
	"errors"
	"flag"
	"log"
	"os"
	"runtime/debug"
	"testing"

	"pgregory.net/rapid"

	"github.com/trafficshift/trafficshift/test/internal/gen"
)

func TestMain(m *testing.M) {
	// A sequence grows by a few steps at a time until it has enough.
	if err := errors.Join(gen.Seed(25), flag.Set("rapid.steps", "3")); err != nil {
		log.Fatal(err)
	}
	debug.SetGCPercent(800) // The heap is small, and collecting it would take a third of the time.
	os.Exit(m.Run())
}

// gateOnly is for tools/check-gate.sh, which breaks the engine's readiness rule. Calls may then fail
// or say anything, and only the rule that no write moves requests to no pods is checked.
var gateOnly = flag.Bool("gate-only", false, "expect refusals by the gate, and check only where requests go")

func TestIstio(t *testing.T) { run(t, newIstio) }

func TestGatewayAPI(t *testing.T) { run(t, newGatewayAPI) }

func TestNginx(t *testing.T) { run(t, newNginx) }

func TestTraefik(t *testing.T) { run(t, newTraefik) }

func TestAppMesh(t *testing.T) { run(t, newAppMesh) }

func run(t *testing.T, newMesh func(*rapid.T) mesh) {
	t.Parallel()
	var total tally
	rapid.Check(t, func(t *rapid.T) {
		// On a busy machine, real time would start the work that runs beside a slow call, and no seed could repeat that.
		rapid.SyncTest(t, func(t *rapid.T) {
			m := newMachine(t, newMesh(t), &total)
			for m.steps < leastSteps {
				t.Repeat(m.actions())
			}
			if !*gateOnly {
				m.finish(t)
			}
		})
	})
	t.Logf("%+v", total)
	if *gateOnly && total.stoppedByGate == 0 {
		t.Error("the gate never had to step in, so the run proves nothing about it")
	}
	if total.done < total.sequences {
		t.Errorf("so few calls ended in Done that the run proves little: %+v", total)
	}
}

// leastSteps is the length of the shortest sequence.
const leastSteps = 25

// tally counts what a run has exercised.
type tally struct{ sequences, steps, calls, writes, done, refused, stoppedByGate int }
