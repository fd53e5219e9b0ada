// Package hedge starts further work if a call is slow, so that a request which hangs does not hold up the rest of a way out.
package hedge

import (
	"context"
	"sync"
	"time"
)

// patience is how long a call may take by itself. It is less if the call has little time.
const patience = time.Second

// Start runs each of count tasks in a goroutine of its own, unless stop is called in time. stop cancels them, and waits for them.
func Start(ctx context.Context, count int, task func(ctx context.Context, i int)) (stop func()) {
	delay := patience
	if deadline, ok := ctx.Deadline(); ok {
		delay = min(delay, time.Until(deadline)/3)
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Add(1)
	timer := time.AfterFunc(delay, func() {
		defer running.Done()
		running.Add(count)
		for i := range count {
			go func() {
				defer running.Done()
				task(ctx, i)
			}()
		}
	})
	return func() {
		if cancel(); !timer.Stop() {
			running.Wait()
		}
	}
}
