/* The one caller of every compiled kernel: it picks the variant that the arguments fit, and runs it without the GIL.
 *
 * An argument is described by four letters: its dtype, dimensions, layout, and r or w. It is passed as 64-bit words, in
 * the order of Numba's own structures. Arguments that fit no variant go to the fallback.
 */
#define Py_LIMITED_API 0x030B0000
#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <Python.h>
#include <numpy/arrayobject.h>
#include <stdint.h>
#include <string.h>

enum { MOST_ARGUMENTS = 80, MOST_DIMENSIONS = 5, MOST_RESULTS = 8, MOST_VARIANTS = 8, ARRAY_HEADER = 5 };

typedef union { int64_t integer; double real; void *pointer; } Word;
typedef int (*Entry)(Word *arguments, Word *results);

typedef struct {
    PyObject *fallback;
    Py_ssize_t variants, arguments;
    Entry entries[MOST_VARIANTS];
    char letters[MOST_VARIANTS][4 * MOST_ARGUMENTS + 1];
    char results[MOST_RESULTS + 1];
} Kernel;

static int is_number(PyObject *value, char kind) {
    int truth = PyBool_Check(value) || PyArray_IsScalar(value, Bool);
    int whole = truth || PyLong_Check(value) || PyArray_IsScalar(value, Integer);
    return kind == '?' ? truth : kind == 'I' ? whole : whole || PyFloat_Check(value) || PyArray_IsScalar(value, Floating);
}

/* Each `pack` returns the next free word, or NULL if the value does not fit. */
static Word *pack_number(PyObject *value, char kind, Word *word) {
    if (!is_number(value, kind)) return NULL;
    if (kind == 'D') word->real = PyFloat_AsDouble(value);
    else word->integer = PyArray_IsScalar(value, Bool) ? PyObject_IsTrue(value) : PyLong_AsLongLong(value);
    if (!PyErr_Occurred()) return word + 1;
    PyErr_Clear();
    return NULL;
}

static Word *pack_array(PyObject *value, const char *letters, Word *words) {
    if (!PyArray_Check(value)) return NULL;
    PyArrayObject *array = (PyArrayObject *)value;
    int dimensions = letters[1] - '0', flags = NPY_ARRAY_ALIGNED;
    char dtype = PyArray_DESCR(array)->type;
    if (dtype == 'q') dtype = 'l'; /* two names for int64 */
    if (letters[2] == 'C') flags |= NPY_ARRAY_C_CONTIGUOUS;
    if (letters[3] == 'w') flags |= NPY_ARRAY_WRITEABLE;
    if (dtype != letters[0] || PyArray_NDIM(array) != dimensions) return NULL;
    if (!PyArray_CHKFLAGS(array, flags) || !PyArray_ISNOTSWAPPED(array)) return NULL;

    Word *shape = words + ARRAY_HEADER, *strides = shape + dimensions;
    words[0].pointer = words[1].pointer = NULL; /* no owner, as kernels count no references */
    words[2].integer = 1;
    words[3].integer = PyArray_ITEMSIZE(array);
    words[4].pointer = PyArray_DATA(array);
    for (int axis = 0; axis < dimensions; axis++) {
        shape[axis].integer = PyArray_DIM(array, axis);
        strides[axis].integer = PyArray_STRIDE(array, axis);
        words[2].integer *= shape[axis].integer;
    }
    return strides + dimensions;
}

static int pack(const char *letters, PyObject *const *args, Py_ssize_t count, Word *words) {
    for (Py_ssize_t k = 0; k < count && words; k++, letters += 4)
        words = letters[1] == '0' ? pack_number(args[k], letters[0], words) : pack_array(args[k], letters, words);
    return words != NULL;
}

static PyObject *boxed(char kind, Word word) {
    if (kind == 'D') return PyFloat_FromDouble(word.real);
    return kind == 'I' ? PyLong_FromLongLong(word.integer) : PyBool_FromLong(word.integer & 1);
}

static PyObject *result_of(const char *kinds, Word *words) {
    Py_ssize_t count = strlen(kinds);
    if (count == 0) Py_RETURN_NONE;
    if (count == 1) return boxed(kinds[0], words[0]);
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t k = 0; tuple && k < count; k++) {
        PyObject *item = boxed(kinds[k], words[k]);
        if (!item || PyTuple_SetItem(tuple, k, item)) Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *call_fallback(Kernel *kernel, PyObject *const *args, Py_ssize_t count) {
    PyObject *tuple = PyTuple_New(count);
    if (!tuple) return NULL;
    for (Py_ssize_t k = 0; k < count; k++) PyTuple_SetItem(tuple, k, Py_NewRef(args[k]));
    PyObject *result = PyObject_Call(kernel->fallback, tuple, NULL);
    Py_DECREF(tuple);
    return result;
}

static PyObject *call(PyObject *capsule, PyObject *const *args, Py_ssize_t count) {
    Kernel *kernel = PyCapsule_GetPointer(capsule, NULL);
    Word words[MOST_ARGUMENTS * (ARRAY_HEADER + 2 * MOST_DIMENSIONS)], results[MOST_RESULTS] = {{0}};
    for (Py_ssize_t v = 0; v < kernel->variants && count == kernel->arguments; v++) {
        if (!pack(kernel->letters[v], args, count, words)) continue;
        int status;
        Py_BEGIN_ALLOW_THREADS
        status = kernel->entries[v](words, results);
        Py_END_ALLOW_THREADS
        /* Numba's statuses for a value and for None. */
        if (status == 0 || status == -2) return result_of(kernel->results, results);
        return PyErr_Format(PyExc_RuntimeError, "A kernel of fastreg failed. Set FASTREG_KERNELS=jit to see why.");
    }
    return call_fallback(kernel, args, count);
}

static void release(PyObject *capsule) {
    Kernel *kernel = PyCapsule_GetPointer(capsule, NULL);
    Py_XDECREF(kernel->fallback);
    PyMem_Free(kernel);
}

static int describe(Kernel *kernel, PyObject *variants, const char *results) {
    kernel->variants = PyList_Size(variants);
    if (kernel->variants > MOST_VARIANTS || strlen(results) > MOST_RESULTS) return 0;
    strcpy(kernel->results, results);
    for (Py_ssize_t v = 0; v < kernel->variants; v++) {
        unsigned long long address;
        const char *letters;
        if (!PyArg_ParseTuple(PyList_GetItem(variants, v), "Ks", &address, &letters)) return 0;
        kernel->arguments = strlen(letters) / 4;
        if (strlen(letters) > 4 * MOST_ARGUMENTS) return 0;
        for (Py_ssize_t k = 0; k < kernel->arguments; k++)
            if (letters[4 * k + 1] - '0' > MOST_DIMENSIONS) return 0;
        kernel->entries[v] = (Entry)(uintptr_t)address;
        strcpy(kernel->letters[v], letters);
    }
    return 1;
}

static PyObject *bind(PyObject *module, PyObject *args) {
    static PyMethodDef definition = {"kernel", (PyCFunction)(void (*)(void))call, METH_FASTCALL, NULL};
    PyObject *variants, *fallback;
    const char *results;
    if (!PyArg_ParseTuple(args, "O!sO", &PyList_Type, &variants, &results, &fallback)) return NULL;
    Kernel *kernel = PyMem_Calloc(1, sizeof(Kernel));
    if (!kernel) return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(kernel, NULL, release), *function = NULL;
    if (!capsule) return PyMem_Free(kernel), NULL;
    kernel->fallback = Py_NewRef(fallback);
    if (describe(kernel, variants, results)) function = PyCFunction_New(&definition, capsule);
    else if (!PyErr_Occurred()) PyErr_SetString(PyExc_ValueError, "A kernel is past the limits of trampoline.c.");
    Py_DECREF(capsule);
    return function;
}

static PyObject *level(PyObject *module, PyObject *unused) {
#define HAS __builtin_cpu_supports
    __builtin_cpu_init();
    int v2 = HAS("popcnt") && HAS("ssse3") && HAS("sse4.2");
    int v3 = v2 && HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2");
    int v4 = v3 && HAS("avx512f") && HAS("avx512bw") && HAS("avx512cd") && HAS("avx512dq") && HAS("avx512vl");
    return PyLong_FromLong(1 + v2 + v3 + v4);
}

static PyMethodDef methods[] = {
    {"bind", bind, METH_VARARGS, "bind([(address, letters), ...], results, fallback): the kernel as a function."},
    {"level", level, METH_NOARGS, "This processor's level of x86-64, from 1 to 4."},
    {NULL},
};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_trampoline", NULL, -1, methods};

PyMODINIT_FUNC PyInit__trampoline(void) {
    import_array();
    return PyModule_Create(&module);
}
