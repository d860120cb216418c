// All that nvCOMP's C headers need from the CUDA toolkit.
typedef struct CUstream_st *cudaStream_t;
