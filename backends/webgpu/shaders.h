// Shaders: WGSL files that the build embeds, and the pipelines that are compiled from them at first use.
#pragma once

#include "backends/webgpu/gpu.h"

// Every shader has the same operands, of which any may be absent: two outputs, and then inputs.
enum {
    OUT,
    EXTRA,
    FIRST_INPUT,
    OPERAND_COUNT = 7,
};

// The uniforms come first, then the operands, and then the first output again.
enum {
    BINDING_COUNT = OPERAND_COUNT + 2
};

// Becomes a `const` of type u32, so that the host and a shader share one definition.
typedef struct {
    const char *name;
    uint32_t value;
} ShaderConstant;

#define SHADER_CONSTANT(name)                                                                                \
    { #name, name }

typedef struct {
    const char *name;                // of its own file, without ".wgsl"
    const char *uses[7];             // the files that it needs besides `launch` and `floats`
    uint32_t threads;                // in a workgroup
    const ShaderConstant *constants; // up to one without a name; may be NULL
} Shader;

MUST_CHECK bool shaders_open(Gpu *gpu, Error *error);
void shaders_close(Gpu *gpu);

// The shader must be static, since it is the key of its pipeline.
MUST_CHECK WGPUComputePipeline shader_pipeline(Gpu *gpu, const Shader *shader, Error *error);

// The build makes this table from the folder `shaders`. It ends with an entry without a name.
typedef struct {
    const char *name;
    const unsigned char *text;
} ShaderFile;

extern const ShaderFile shader_files[];
