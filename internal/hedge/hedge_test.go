//go:build go1.25

package hedge

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestTasksRunOnlyBesideASlowCall(t *testing.T) {
	for name, c := range map[string]struct {
		takes, deadline time.Duration
		want            int32
	}{
		"quick":                   {patience / 2, time.Hour, 0},
		"slow":                    {2 * patience, time.Hour, 2},
		"quick, with little time": {patience / 2, patience, 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), c.deadline)
			defer cancel()
			var ended atomic.Int32
			stop := Start(ctx, 2, func(ctx context.Context, _ int) {
				<-ctx.Done()
				ended.Add(1)
			})
			time.Sleep(c.takes)
			if stop(); ended.Load() != c.want {
				t.Errorf("%s: %d tasks have run and ended, want %d", name, ended.Load(), c.want)
			}
		})
	}
}
