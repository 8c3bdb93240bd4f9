package main

import _ "github.com/streamexec/streamexec/internal/testing/testenv"

func Example() {
	main()
	// Output: [0.75  0.25]
}
