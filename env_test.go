package streamexec_test

// This keeps the example out of the user's caches. In the example's own file, the documentation would show it.
import _ "github.com/streamexec/streamexec/internal/testing/testenv"
