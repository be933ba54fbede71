//! Where the fields of the runtime's structures lie. They are the same in CUDA 12 and 13, and `header_check` compares
//! them with the headers.

use ptx_sim::gpu::Area;

use super::error::Result;
use super::runtime::Runtime;

#[derive(Clone, Copy)]
pub struct Field {
    pub offset: usize,
    pub bytes: usize,
}

/// A structure's bytes.
pub struct Fields(pub Vec<u8>);

impl Fields {
    pub fn zeros(bytes: usize) -> Self {
        Self(vec![0; bytes])
    }

    pub fn get(&self, field: Field) -> u64 {
        self.0[field.offset..][..field.bytes].iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte))
    }

    /// Reads a `dim3` by its first field.
    pub fn size(&self, x: Field) -> [u32; 3] {
        [0, 4, 8].map(|step| self.get(Field { offset: x.offset + step, ..x }) as u32)
    }

    pub fn set(&mut self, field: Field, value: u64) {
        self.0[field.offset..][..field.bytes].copy_from_slice(&value.to_le_bytes()[..field.bytes]);
    }
}

impl Runtime<'_> {
    pub fn fields(&mut self, address: u64, bytes: usize) -> Result<Fields> {
        Ok(Fields(self.process.read(Area::flat(address, bytes as u64))?))
    }
}

macro_rules! layouts {
    ($($module:ident = $type:literal, $size:ident = $bytes:literal { $($name:ident = $field:literal at $offset:literal + $width:literal,)* })*) => {
        $(pub mod $module {
            pub const $size: usize = $bytes;
            $(pub const $name: super::Field = super::Field { offset: $offset, bytes: $width };)*
        })*

        /// Each structure's name, its size, whether that is only the size of its known start, and its fields.
        #[cfg(test)]
        pub const ALL: &[(&str, usize, bool, &[(&str, Field)])] =
            &[$(($type, $bytes, stringify!($size).len() > "BYTES".len(), &[$(($field, $module::$name)),*])),*];
    };
}

layouts! {
    pointer_attributes = "cudaPointerAttributes", KNOWN_BYTES = 24 {
        TYPE = "type" at 0 + 4,
        DEVICE = "device" at 4 + 4,
        DEVICE_POINTER = "devicePointer" at 8 + 8,
        HOST_POINTER = "hostPointer" at 16 + 8,
    }
    function_attributes = "cudaFuncAttributes", BYTES = 144 {
        SHARED_BYTES = "sharedSizeBytes" at 0 + 8,
        CONSTANT_BYTES = "constSizeBytes" at 8 + 8,
        LOCAL_BYTES = "localSizeBytes" at 16 + 8,
        MAX_THREADS = "maxThreadsPerBlock" at 24 + 4,
        REGISTERS = "numRegs" at 28 + 4,
        PTX_VERSION = "ptxVersion" at 32 + 4,
        BINARY_VERSION = "binaryVersion" at 36 + 4,
        MAX_DYNAMIC_SHARED_BYTES = "maxDynamicSharedSizeBytes" at 44 + 4,
        CARVEOUT = "preferredShmemCarveout" at 48 + 4,
        CLUSTER_X = "requiredClusterWidth" at 56 + 4,
        CLUSTER_Y = "requiredClusterHeight" at 60 + 4,
        CLUSTER_Z = "requiredClusterDepth" at 64 + 4,
    }
    launch_config = "cudaLaunchConfig_t", BYTES = 56 {
        GRID = "gridDim.x" at 0 + 4,
        BLOCK = "blockDim.x" at 12 + 4,
        SHARED_BYTES = "dynamicSmemBytes" at 24 + 8,
        STREAM = "stream" at 32 + 8,
        ATTRIBUTES = "attrs" at 40 + 8,
        ATTRIBUTE_COUNT = "numAttrs" at 48 + 4,
    }
    launch_attribute = "cudaLaunchAttribute", BYTES = 72 {
        ID = "id" at 0 + 4,
        IS_COOPERATIVE = "val.cooperative" at 8 + 4,
        CLUSTER = "val.clusterDim.x" at 8 + 4,
    }
    kernel_node = "cudaKernelNodeParams", BYTES = 56 {
        FUNCTION = "func" at 0 + 8,
        GRID = "gridDim.x" at 8 + 4,
        BLOCK = "blockDim.x" at 20 + 4,
        SHARED_BYTES = "sharedMemBytes" at 32 + 4,
        ARGUMENTS = "kernelParams" at 40 + 8,
    }
    memset_node = "cudaMemsetParams", BYTES = 40 {
        TO = "dst" at 0 + 8,
        PITCH = "pitch" at 8 + 8,
        VALUE = "value" at 16 + 4,
        ELEMENT_BYTES = "elementSize" at 20 + 4,
        WIDTH = "width" at 24 + 8,
        HEIGHT = "height" at 32 + 8,
    }
    host_node = "cudaHostNodeParams", BYTES = 16 {
        FUNCTION = "fn" at 0 + 8,
        DATA = "userData" at 8 + 8,
    }
    update_result = "cudaGraphExecUpdateResultInfo", BYTES = 24 {
        RESULT = "result" at 0 + 4,
    }
    memcpy_3d = "cudaMemcpy3DParms", BYTES = 160 {
        FROM_ARRAY = "srcArray" at 0 + 8,
        FROM_X = "srcPos.x" at 8 + 8,
        FROM_Y = "srcPos.y" at 16 + 8,
        FROM_Z = "srcPos.z" at 24 + 8,
        FROM = "srcPtr.ptr" at 32 + 8,
        FROM_PITCH = "srcPtr.pitch" at 40 + 8,
        FROM_ROWS = "srcPtr.ysize" at 56 + 8,
        TO_ARRAY = "dstArray" at 64 + 8,
        TO_X = "dstPos.x" at 72 + 8,
        TO_Y = "dstPos.y" at 80 + 8,
        TO_Z = "dstPos.z" at 88 + 8,
        TO = "dstPtr.ptr" at 96 + 8,
        TO_PITCH = "dstPtr.pitch" at 104 + 8,
        TO_ROWS = "dstPtr.ysize" at 120 + 8,
        WIDTH = "extent.width" at 128 + 8,
        HEIGHT = "extent.height" at 136 + 8,
        DEPTH = "extent.depth" at 144 + 8,
    }
}
