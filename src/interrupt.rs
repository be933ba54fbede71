//! Ctrl-C, SIGTERM and SIGHUP, held back until children are ended and files are whole.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

static RECEIVED: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

/// From now on a signal is only noted. Until then it ends perfgate at once, which loses nothing.
pub fn defer() {
    static DEFERRED: std::sync::Once = std::sync::Once::new();
    DEFERRED.call_once(|| {
        let ignored = ignored_signals();
        // Under `nohup`, a hang-up must stay ignored.
        for signal in
            [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| signal != SIGHUP || ignored >> (signal - 1) & 1 == 0)
        {
            // Registering fails only for signals that cannot be caught.
            let _ = signal_hook::flag::register_usize(signal, RECEIVED.clone(), signal as usize);
        }
    });
}

fn ignored_signals() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0)
}

pub fn received() -> Option<u8> {
    Some(RECEIVED.load(Ordering::Relaxed) as u8).filter(|&signal| signal != 0)
}

pub fn check() -> anyhow::Result<()> {
    if received().is_some() { Err(anyhow::anyhow!("interrupted")) } else { Ok(()) }
}

/// False if a signal cut the sleep short.
pub fn sleep(duration: std::time::Duration) -> bool {
    let began = std::time::Instant::now();
    while received().is_none() && began.elapsed() < duration {
        std::thread::sleep(duration.min(std::time::Duration::from_millis(50)));
    }
    received().is_none()
}
