// A stand-in for libnvidia-ml. GPU i gives fixed readings that differ by i, in
// NVML's own units. Faults come from a file that the test writes to.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "nvml.h"

// The layout and the constants are those of state.go.
enum { MAX_GPUS = 16, MAX_XIDS = 64 };
enum { HEALTHY, LOST, HUNG, UNREACHABLE, HUNG_ON_ATTACH, DENIED, LINK_DOWN };
static volatile struct {
    uint32_t gpus, unloaded, loads, blackwell;
    struct { uint32_t fault, mig, xid_count, xids[MAX_XIDS]; } gpu[MAX_GPUS];
} *state;

#define MIB (1ULL << 20)
#define LINKS 18

// A MIG device has an instance above 0. Slots 0 and 1 share GPU instance 1.
struct nvmlDevice_st { unsigned index, instance; };
static struct nvmlDevice_st devices[MAX_GPUS][3];
struct nvmlEventSet_st { unsigned index; };
struct nvmlGpmSample_st { struct nvmlDevice_st of; double at; };

static int started;             // nvmlInit less nvmlShutdown
static uint32_t loads;          // state->loads at nvmlInit
static double loaded_at;        // when this load of the driver was first seen
static int held;                // event sets and samples not yet freed
static int in_flight[MAX_GPUS];
static uint32_t xids_sent[MAX_GPUS];

static double seconds(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}

// require ends the process when the caller breaks a rule.
static void require(int ok, const char *rule) {
    if (ok) return;
    fprintf(stderr, "stand-in NVML: %s\n", rule);
    _exit(3);
}

static int connected(void) { return started && !state->unloaded && loads == state->loads; }

static void hang(unsigned i, uint32_t fault) {
    require(__sync_add_and_fetch(&in_flight[i], 1) == 1, "two calls in flight for one GPU");
    while (state->gpu[i].fault == fault) usleep(2000);
    __sync_sub_and_fetch(&in_flight[i], 1);
}

static nvmlReturn_t reach(unsigned i) {
    hang(i, HUNG);
    if (!connected()) return NVML_ERROR_UNINITIALIZED;
    switch (state->gpu[i].fault) {
    case LOST: case UNREACHABLE: return NVML_ERROR_GPU_IS_LOST;
    case DENIED: return NVML_ERROR_UNKNOWN;
    default: return NVML_SUCCESS;
    }
}

// READ begins a function that asks the GPU itself, and declares its index i.
#define READ(device) \
    unsigned i = (device).handle->index; \
    nvmlReturn_t reached = reach(i); \
    if (reached != NVML_SUCCESS) return reached

nvmlReturn_t nvmlInit_v2(void) {
    if (!state) {
        int fd = open(STATE_FILE, O_RDONLY);
        require(fd >= 0, "no state file");
        state = mmap(NULL, sizeof *state, PROT_READ, MAP_SHARED, fd, 0);
        close(fd);
        for (unsigned i = 0; i < MAX_GPUS; i++)
            for (unsigned n = 0; n < 3; n++) devices[i][n] = (struct nvmlDevice_st){i, n};
    }
    if (state->unloaded) return NVML_ERROR_DRIVER_NOT_LOADED;
    if (!loaded_at || loads != state->loads) loaded_at = seconds();
    loads = state->loads;
    started++;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown(void) {
    for (unsigned i = 0; i < MAX_GPUS; i++) require(!in_flight[i], "shut down with a call in flight");
    require(--started > 0 || !held, "shut down with an event set or a sample not freed");
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned length) {
    snprintf(version, length, "590.48.01");
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
    *count = state->gpus;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned i, nvmlDevice_t *device) {
    if (i >= state->gpus) return NVML_ERROR_INVALID_ARGUMENT;
    hang(i, HUNG_ON_ATTACH);
    if (state->gpu[i].fault == UNREACHABLE) return NVML_ERROR_GPU_IS_LOST;
    device->handle = &devices[i][0];
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned length) {
    snprintf(uuid, length, "GPU-57a9d100-0000-4000-8000-%012x", device.handle->index);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned length) {
    const char *suffix[] = {"", " MIG 1c.3g.40gb", " MIG 1g.10gb"};
    snprintf(name, length, "Stand-in GPU%s", suffix[device.handle->instance]);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci) {
    snprintf(pci->busId, sizeof pci->busId, "00000000:%02X:00.0", 0x18 + device.handle->index);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *u) {
    READ(device);
    if (state->gpu[i].mig) return NVML_ERROR_NOT_SUPPORTED;
    *u = (nvmlUtilization_t){.gpu = 80 + i, .memory = 40 + i};
    return NVML_SUCCESS;
}

static nvmlReturn_t memory(nvmlDevice_t device, nvmlMemory_v2_t *m) {
    READ(device);
    unsigned instance = device.handle->instance;
    if (state->gpu[i].mig && !instance) return NVML_ERROR_NO_PERMISSION;
    m->total = (unsigned long long[]){81559, 40448, 9984}[instance] * MIB;
    m->used = (unsigned long long[]){74000 + i, 30000, 5000}[instance] * MIB;
    m->reserved = instance ? 0 : 479 * MIB;
    m->free = m->total - m->used - m->reserved;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *m) {
    return m->version == nvmlMemory_v2 ? memory(device, m) : NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *m) {
    nvmlMemory_v2_t v2 = {0};
    nvmlReturn_t ret = memory(device, &v2);
    *m = (nvmlMemory_t){.total = v2.total, .free = v2.free, .used = v2.used + v2.reserved};
    return ret;
}

static unsigned milliwatts(unsigned i) { return 500500 + 1000 * i; }

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *power) {
    READ(device);
    *power = milliwatts(i);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t device, unsigned *limit) {
    READ(device);
    *limit = 700000;
    return NVML_SUCCESS;
}

// Energy grows with the power, from 1 MJ, and from 0 after a driver reload.
nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long *energy) {
    READ(device);
    *energy = (loads ? 0 : 1e9) + (seconds() - loaded_at) * milliwatts(i);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor, unsigned *t) {
    READ(device);
    *t = 60 + i;
    return sensor == NVML_TEMPERATURE_GPU ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t device, nvmlTemperature_t *t) {
    READ(device);
    if (t->version != nvmlTemperature_v1) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    t->temperature = 60 + i;
    return t->sensorType == NVML_TEMPERATURE_GPU ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *mhz) {
    READ(device);
    *mhz = type == NVML_CLOCK_SM ? 1755 : type == NVML_CLOCK_MEM ? 2619 : 1;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *mhz) {
    READ(device);
    *mhz = type == NVML_CLOCK_SM ? 1980 : 1;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned *corrected, unsigned *uncorrected,
                                       unsigned *pending, unsigned *failed) {
    READ(device);
    if (state->gpu[i].mig) return NVML_ERROR_NOT_SUPPORTED;
    *corrected = 2, *uncorrected = 1, *pending = 1, *failed = 0;
    return NVML_SUCCESS;
}

static nvmlReturn_t wide(nvmlFieldValue_t *f, unsigned long long value) {
    f->valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
    f->value.ullVal = value;
    return NVML_SUCCESS;
}

// narrow leaves rubbish in the half of the union that it does not use.
static nvmlReturn_t narrow(nvmlFieldValue_t *f, unsigned value) {
    f->valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
    f->value.ullVal = 0xdeadbeefdeadbeef;
    f->value.uiVal = value;
    return NVML_SUCCESS;
}

static nvmlReturn_t per_link(nvmlFieldValue_t *f, unsigned i, unsigned blackwell, unsigned value) {
    if (f->scopeId >= LINKS) return NVML_ERROR_INVALID_ARGUMENT;
    if (blackwell != state->blackwell) return NVML_ERROR_NOT_SUPPORTED;
    if (f->scopeId == 0 && state->gpu[i].fault == LINK_DOWN) return NVML_ERROR_NOT_SUPPORTED;
    return wide(f, value);
}

static nvmlReturn_t field(nvmlFieldValue_t *f, unsigned i) {
    unsigned links = f->scopeId == UINT_MAX ? LINKS : 1;
    switch (f->fieldId) {
    case NVML_FI_DEV_MEMORY_TEMP: return narrow(f, 70 + i);
    case NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_POWER_CAP: return wide(f, 12500000000);
    case NVML_FI_DEV_CLOCKS_EVENT_REASON_SYNC_BOOST: return wide(f, 0);
    case NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN: return wide(f, 3000000000);
    case NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN: return wide(f, 2000000000);
    case NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN: return wide(f, 250000000);
    case NVML_FI_DEV_ECC_SBE_VOL_TOTAL: return wide(f, 7);
    case NVML_FI_DEV_ECC_DBE_VOL_TOTAL: return wide(f, 0);
    case NVML_FI_DEV_GET_GPU_RECOVERY_ACTION: return narrow(f, NVML_GPU_RECOVERY_ACTION_NONE);
    case NVML_FI_DEV_PCIE_REPLAY_COUNTER: return narrow(f, 4);
    case NVML_FI_DEV_NVLINK_LINK_COUNT: return narrow(f, LINKS);
    case NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX: return wide(f, 1000 * links);
    case NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX: return wide(f, 2000 * links);
    case NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY: return per_link(f, i, 0, 1);
    case NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY: return per_link(f, i, 0, 2);
    case NVML_FI_DEV_NVLINK_ERROR_DL_CRC: return per_link(f, i, 0, 3);
    case NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS: return per_link(f, i, 1, 4);
    case NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS: return per_link(f, i, 1, 5);
    case NVML_FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS: return per_link(f, i, 1, 6);
    default: return NVML_ERROR_NOT_SUPPORTED;
    }
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *fields) {
    READ(device);
    for (int n = 0; n < count; n++) fields[n].nvmlReturn = field(&fields[n], i);
    return NVML_SUCCESS;
}

// One process is listed twice, and the memory of another is unknown.
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *infos) {
    READ(device);
    unsigned room = *count;
    *count = 3;
    if (room < 3) return NVML_ERROR_INSUFFICIENT_SIZE;
    infos[0] = (nvmlProcessInfo_t){.pid = 4000 + i, .usedGpuMemory = 70000 * MIB};
    infos[1] = (nvmlProcessInfo_t){.pid = 5000, .usedGpuMemory = NVML_VALUE_NOT_AVAILABLE};
    infos[2] = (nvmlProcessInfo_t){.pid = 4000 + i, .usedGpuMemory = 3000 * MIB};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending) {
    READ(device);
    *current = *pending = state->gpu[i].mig;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned *count) {
    READ(device);
    *count = 7;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned slot, nvmlDevice_t *mig) {
    READ(device);
    if (slot > 1 && slot != 4) return NVML_ERROR_NOT_FOUND;
    mig->handle = &devices[i][slot == 4 ? 2 : 1];
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t device, unsigned *id) {
    *id = device.handle->instance;
    return *id ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

static void *hold(size_t size) {
    __sync_add_and_fetch(&held, 1);
    return calloc(1, size);
}

static nvmlReturn_t release(void *p) {
    __sync_sub_and_fetch(&held, 1);
    free(p);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t *support) {
    READ(device);
    support->isSupportedDevice = 1;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *sample) {
    sample->handle = hold(sizeof *sample->handle);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t sample) { return release(sample.handle); }

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t device, nvmlGpmSample_t sample) {
    READ(device);
    if (state->gpu[i].mig) return NVML_ERROR_NOT_SUPPORTED;
    *sample.handle = (struct nvmlGpmSample_st){{i, 0}, seconds()};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmMigSampleGet(nvmlDevice_t device, unsigned instance, nvmlGpmSample_t sample) {
    READ(device);
    *sample.handle = (struct nvmlGpmSample_st){{i, instance}, seconds()};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *get) {
    struct nvmlGpmSample_st *a = get->sample1.handle, *b = get->sample2.handle;
    require(a->at && b->at - a->at > 0.1, "GPM samples out of order or too close together");
    require(a->of.index == b->of.index && a->of.instance == b->of.instance, "GPM samples of two devices");
    for (unsigned n = 0; n < get->numMetrics; n++) {
        nvmlGpmMetric_t *m = &get->metrics[n];
        m->nvmlReturn = NVML_SUCCESS;
        switch (m->metricId) {
        case NVML_GPM_METRIC_SM_UTIL: m->value = 60 + b->of.index + 10 * b->of.instance; break;
        case NVML_GPM_METRIC_SM_OCCUPANCY: m->value = b->of.instance ? NAN : 25; break;
        case NVML_GPM_METRIC_ANY_TENSOR_UTIL: m->value = 35; break;
        case NVML_GPM_METRIC_DRAM_BW_UTIL: m->value = 55; break;
        case NVML_GPM_METRIC_PCIE_TX_PER_SEC: m->value = 100; break;
        case NVML_GPM_METRIC_PCIE_RX_PER_SEC: m->value = 200; break;
        default: m->nvmlReturn = NVML_ERROR_NOT_SUPPORTED;
        }
    }
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set) {
    set->handle = hold(sizeof *set->handle);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set) { return release(set.handle); }

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types, nvmlEventSet_t set) {
    set.handle->index = device.handle->index;
    return types == nvmlEventTypeXidCriticalError ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *event, unsigned timeout_ms) {
    unsigned i = set.handle->index;
    require(timeout_ms == 0, "waiting for an event");
    if (xids_sent[i] == state->gpu[i].xid_count)
        return state->gpu[i].fault == LOST ? NVML_ERROR_GPU_IS_LOST : NVML_ERROR_TIMEOUT;
    *event = (nvmlEventData_t){
        .device = {&devices[i][0]},
        .eventType = nvmlEventTypeXidCriticalError,
        .eventData = state->gpu[i].xids[xids_sent[i]++ % MAX_XIDS],
    };
    return NVML_SUCCESS;
}
