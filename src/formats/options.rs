//! What a caller can ask of any reader.

#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// Vendor metrics to keep under their own names. A full capture has thousands.
    pub vendor_metrics: Vec<String>,
    /// The file is the output of one process, whatever it says about runs.
    pub one_run: bool,
    /// Variables that a vendor's exporter must not inherit.
    pub withheld: Vec<std::ffi::OsString>,
}
