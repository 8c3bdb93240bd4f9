package machine_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	G "gorgonia.org/gorgonia"

	"github.com/streamexec/streamexec/adapter/gorgonia/machine"
	"github.com/streamexec/streamexec/executor"
)

func Example() {
	g := G.NewGraph()
	x := G.NewScalar(g, G.Float64, G.WithName("x"), G.WithValue(3.0))
	cost := G.Must(G.Square(x))
	_, errGrad := G.Grad(cost, x)
	dev, errOpen := executor.Open("host")
	vm, err := machine.New(context.Background(), dev, g, machine.Options{})
	if err := errors.Join(errGrad, errOpen, err); err != nil {
		log.Fatal(err)
	}
	errRun := vm.RunAll()
	slope, err := x.Grad()
	fmt.Println(cost.Value(), slope, errors.Join(errRun, err, vm.Close(), dev.Close()))
	// Output: 9 6 <nil>
}
