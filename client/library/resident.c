// The handles of resident tensors.
#include <stdlib.h>
#include <string.h>

#include "client/library/cluster.h"
#include "proto/types.h"

static plait_resident *find_handle(const plait_cluster *cluster, const Plait__Tensor *description) {
    if (*description->name)
        return table_get(&cluster->named_residents, description->name, strlen(description->name));
    return table_get(&cluster->unnamed_residents, &description->id, sizeof description->id);
}

static void set_type(plait_resident *resident, const TensorType *type) {
    resident->type = tensor_type_of_values(type);
    resident->stored = *type;
}

static plait_resident *create_handle(plait_cluster *cluster, const Plait__Tensor *description) {
    size_t name_size = strlen(description->name);
    plait_resident *resident = calloc(1, sizeof *resident + name_size + 1);
    if (!resident)
        return NULL;
    resident->id = description->id;
    memcpy(resident->name, description->name, name_size + 1);
    if (name_size ? table_put(&cluster->named_residents, resident->name, name_size, resident)
                  : table_put(&cluster->unnamed_residents, &resident->id, sizeof resident->id, resident)) {
        resident->cluster = cluster_retain(cluster);
        return resident;
    }
    free(resident);
    return NULL;
}

plait_resident *resident_acquire(plait_cluster *cluster, const Plait__Tensor *description, Error *error) {
    TensorType type;
    if (!wire_read_type(description, &type, error))
        return NULL;
    plait_resident *resident = find_handle(cluster, description);
    if (!resident)
        resident = create_handle(cluster, description);
    if (!resident) {
        error_set(error, ERROR_OUT_OF_MEMORY, "out of host memory");
        return NULL;
    }
    resident->references++;
    set_type(resident, &type);
    return resident;
}

void residents_notice_result(void *cluster, const Plait__Result *result) {
    for (size_t i = 0; i < result->n_updated; i++) {
        plait_resident *resident = find_handle(cluster, result->updated[i]);
        TensorType type;
        Error ignored;
        if (resident && wire_read_type(result->updated[i], &type, &ignored))
            set_type(resident, &type);
    }
}

void plait_release(plait_resident *resident) {
    if (!resident || --resident->references > 0)
        return;
    plait_cluster *cluster = resident->cluster;
    if (*resident->name) {
        table_remove(&cluster->named_residents, resident->name, strlen(resident->name));
    } else {
        table_remove(&cluster->unnamed_residents, &resident->id, sizeof resident->id);
        if (cluster->session)
            session_release_resident(cluster->session, resident->id);
    }
    cluster_release(cluster);
    free(resident);
}

const char *plait_resident_name(const plait_resident *resident) {
    return resident && *resident->name ? resident->name : NULL;
}

plait_dtype plait_resident_dtype(const plait_resident *resident) {
    return resident ? (plait_dtype)resident->type.dtype : PLAIT_NO_DTYPE;
}

int plait_resident_rank(const plait_resident *resident) {
    return resident ? resident->type.shape.rank : 0;
}

const int64_t *plait_resident_shape(const plait_resident *resident) {
    return resident ? resident->type.shape.dims : NULL;
}

const char *plait_resident_scheme(const plait_resident *resident) {
    return resident && tensor_type_is_quantized(&resident->stored)
               ? scheme_names[resident->stored.quantization.scheme]
               : NULL;
}
