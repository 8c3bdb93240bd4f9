package main

import _ "github.com/streamexec/streamexec/internal/testing/testenv"

func Example() {
	main()
	// Output: [8 0 3]
}
