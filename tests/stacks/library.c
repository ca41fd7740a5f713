/* A library that calls back through one exported function and two hidden ones. */
#define KEEP __attribute__((noipa))

int library_variable = 42;
static volatile int library_calls;

KEEP static void mangled(void (*callback)(void)) __asm__("_ZN5space4workIiEEvPFvvE");

static void mangled(void (*callback)(void))
{
	callback();
	library_calls++;
}

KEEP static void library_inner(void (*callback)(void))
{
	mangled(callback);
	library_calls++;
}

void library_entry(void (*callback)(void))
{
	library_inner(callback);
	library_calls++;
}
