//! Finds the kernel that a launch names among those of a PTX file.

use ptx_sim::Module;

use crate::kernel::{KernelName, Pattern, short_names};
use crate::words;

/// Returns the kernel's symbol. `name` is that symbol, or a name that fits no other kernel.
pub fn kernel_symbol<'a>(module: &'a Module, name: &str) -> Result<&'a str, String> {
    let kernels: Vec<_> = module.kernel_symbols().map(|symbol| (symbol, KernelName::parse(symbol))).collect();
    if kernels.is_empty() {
        return Err("the source has no kernel; a template needs an explicit instance".to_owned());
    }
    let mut found: Vec<_> = kernels.iter().filter(|(symbol, _)| *symbol == name).collect();
    if found.is_empty() {
        let pattern = Pattern::Exact(KernelName::parse(name));
        found.extend(kernels.iter().filter(|(_, parsed)| pattern.matches(parsed)));
    }
    match found[..] {
        [(symbol, _)] => Ok(symbol),
        [] => {
            let all = short_names(kernels.iter().map(|(_, parsed)| parsed));
            Err(match words::nearest(name, all.iter().map(String::as_str)) {
                Some((nearest, 0.6..)) => format!("the source has no such kernel; did you mean `{nearest}`?"),
                _ => format!("the source has no such kernel, only {}", words::list(&all, 10)),
            })
        }
        _ => {
            let choices = short_names(found.iter().map(|(_, parsed)| parsed));
            Err(format!("several kernels have this name; write one of {}", words::list(choices, 10)))
        }
    }
}
