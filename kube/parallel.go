package kube

import "sync"

// requestsAtOnce bounds those that one call has under way.
const requestsAtOnce = 16

// InParallel calls request for each number below n, several at a time, and returns when all have.
func InParallel(n int, request func(i int)) {
	if n == 1 {
		request(0)
		return
	}
	var requests sync.WaitGroup
	turns := make(chan struct{}, requestsAtOnce)
	for i := range n {
		requests.Add(1)
		turns <- struct{}{}
		go func() {
			defer func() { <-turns; requests.Done() }()
			request(i)
		}()
	}
	requests.Wait()
}
