#include <dlfcn.h>

// As the vendors' libraries do, this asks for another by soname alone.
int finds(const char* soname) { return dlopen(soname, RTLD_LAZY) != 0; }
