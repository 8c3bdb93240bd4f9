package gpuhost

import (
	"errors"
	"slices"
	"sync"

	"github.com/streamexec/streamexec/executor/driver"
)

// Graphs is a runtime's functions for capturing and replaying work.
type Graphs[Stream, Graph, Node, Exec ~uintptr, Kind comparable] struct {
	// BeginCapture uses the relaxed mode. Only that lets other threads do anything meanwhile, and lets the capture end
	// on another thread.
	BeginCapture func(Stream) error
	EndCapture   func(Stream, *Graph) error
	Nodes        func(graph Graph, nodes *Node, count *uint64) error
	NodeKind     func(Node, *Kind) error
	Child        func(Node, *Graph) error
	Instantiate  func(exec *Exec, graph Graph, flags uint64) error
	Launch       func(Exec, Stream) error
	Destroy      func(Graph) error
	DestroyExec  func(Exec) error

	// LaunchKinds are the nodes that count as launches, and ChildKind is one that holds a graph.
	LaunchKinds []Kind
	ChildKind   Kind
}

type commandBuffer[Exec any] struct {
	device   Current
	exec     Exec
	destroy  func(Exec) error
	launches int
	mu       sync.Mutex // The runtimes do not lock their graph objects.
}

func (c *commandBuffer[Exec]) Launches() int { return c.launches }

func (c *commandBuffer[Exec]) Close() error {
	return c.device.Do(func() error { return c.destroy(c.exec) })
}

// Capture implements driver.Stream's Capture, for a device whose libraries have the pools.
func (api *Graphs[Stream, Graph, Node, Exec, Kind]) Capture(
	device Current, stream Stream, pools Pools, record func() error,
) (driver.CommandBuffer, error) {
	graph, err := api.capture(device, stream, pools, record)
	if graph == 0 {
		return nil, err
	}
	cb := &commandBuffer[Exec]{device: device, destroy: api.DestroyExec}
	if err == nil {
		err = device.Do(func() (err error) {
			if cb.launches, err = api.countLaunches(graph); err != nil {
				return err
			}
			return api.Instantiate(&cb.exec, graph, 0)
		})
	}
	if err = errors.Join(err, device.Do(func() error { return api.Destroy(graph) })); err == nil {
		return cb, nil
	}
	if cb.exec != 0 {
		err = errors.Join(err, cb.Close())
	}
	return nil, err
}

// capture may return a graph, which the caller must destroy, together with an error.
func (api *Graphs[Stream, Graph, Node, Exec, Kind]) capture(
	device Current, stream Stream, pools Pools, record func() error,
) (graph Graph, err error) {
	defer func() {
		for _, pool := range pools {
			pool.EndCapture(uintptr(stream))
		}
	}()
	err = device.Do(func() error {
		for _, pool := range pools {
			if err := pool.BeginCapture(uintptr(stream)); err != nil {
				return err
			}
		}
		return api.BeginCapture(stream)
	})
	if err != nil {
		return 0, err
	}
	defer func() {
		err = errors.Join(err, device.Do(func() error { return api.EndCapture(stream, &graph) }))
	}()
	return 0, record()
}

func (api *Graphs[Stream, Graph, Node, Exec, Kind]) countLaunches(graph Graph) (launches int, err error) {
	var count uint64
	if err := api.Nodes(graph, nil, &count); err != nil || count == 0 {
		return 0, err
	}
	nodes := make([]Node, count)
	if err := api.Nodes(graph, &nodes[0], &count); err != nil {
		return 0, err
	}
	for _, node := range nodes {
		n, err := api.nodeLaunches(node)
		if err != nil {
			return 0, err
		}
		launches += n
	}
	return launches, nil
}

func (api *Graphs[Stream, Graph, Node, Exec, Kind]) nodeLaunches(node Node) (int, error) {
	var kind Kind
	switch err := api.NodeKind(node, &kind); {
	case err != nil:
		return 0, err
	case slices.Contains(api.LaunchKinds, kind):
		return 1, nil
	case kind != api.ChildKind:
		return 0, nil
	}
	var child Graph
	if err := api.Child(node, &child); err != nil {
		return 0, err
	}
	return api.countLaunches(child)
}

// Replay enqueues what Capture returned on a stream of the same device.
func (api *Graphs[Stream, Graph, Node, Exec, Kind]) Replay(stream Stream, cb driver.CommandBuffer) error {
	c := cb.(*commandBuffer[Exec])
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.device.Do(func() error { return api.Launch(c.exec, stream) })
}
