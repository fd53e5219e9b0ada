package bench

import (
	"bytes"
	"io"
	"net/http"
	"strings"

	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
)

// meter counts what the library asks of the API server.
type meter struct {
	requests, bytesRead int
	// wholeLists counts, by resource, the lists that have no selector and are not only a count.
	wholeLists map[string]int
	writes     []recordedWrite
}

type recordedWrite struct {
	method, path string
	body         []byte
}

// newMeter has a world's requests counted from now on.
func newMeter(w *scenario.World) *meter {
	m := &meter{wholeLists: map[string]int{}}
	w.Fault = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		m.requests++
		query := request.URL.Query()
		if query.Has("limit") && query.Get("limit") != "1" && !query.Has("labelSelector") && !query.Has("continue") {
			m.wholeLists[request.URL.Path[strings.LastIndex(request.URL.Path, "/")+1:]]++
		}
		if request.Method != http.MethodGet {
			body, err := io.ReadAll(request.Body)
			w.Must(err)
			request.Body = io.NopCloser(bytes.NewReader(body))
			m.writes = append(m.writes, recordedWrite{request.Method, request.URL.Path, body})
		}
		response, err := send()
		if err == nil {
			response.Body = countedBody{response.Body, &m.bytesRead}
		}
		return response, err
	}
	return m
}

type countedBody struct {
	io.ReadCloser
	count *int
}

func (c countedBody) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	*c.count += n
	return n, err
}
