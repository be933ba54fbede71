//! A program with set-up and a loop, as launch CSV.

#[derive(Clone)]
pub struct Kernel {
    name: String,
    us: u64,
    blocks: u32,
}

pub fn kernel(name: &str, us: u64, blocks: u32) -> Kernel {
    Kernel { name: name.to_owned(), us, blocks }
}

#[derive(Clone)]
pub struct Program {
    /// The launches of one round. A name that starts with `mem` is a transfer's.
    pub round: Vec<Kernel>,
    pub rounds: u64,
    /// Each run has one round more than the one before.
    pub is_timed: bool,
    /// The time of an autotuner's trial of the round's first kernel, and of a kernel that only set-up launches.
    pub setup_us: u64,
    /// The host's time in each round.
    pub idle_us: u64,
    pub memory_mib: u64,
}

impl Program {
    pub fn model() -> Self {
        let round = [("gemm", 400, 64), ("bias", 100, 32), ("relu", 100, 32), ("softmax", 300, 16), ("norm", 100, 8)];
        let round = round.map(|(name, us, blocks)| kernel(name, us, blocks)).to_vec();
        Self { round, rounds: 20, is_timed: false, setup_us: 1500, idle_us: 100, memory_mib: 1000 }
    }

    /// Three kernels whose numbers start at `first`, as Inductor's do. The second takes `us`.
    pub fn compiled(first: usize, us: u64) -> Self {
        let numbered = |at: usize, us, blocks| kernel(&format!("triton_poi_{}", first + at), us, blocks);
        Self::model().replacing(&["bias", "relu"], &[numbered(0, 50, 4), numbered(1, us, 128), numbered(2, 100, 32)])
    }

    pub fn replacing(&self, old: &[&str], new: &[Kernel]) -> Self {
        let at = self.round.iter().position(|kernel| kernel.name == old[0]).unwrap();
        let mut program = self.clone();
        program.round.splice(at..at + old.len(), new.iter().cloned());
        program
    }

    pub fn csv(&self, run: u64) -> String {
        let mut text = "kernel,kind,start_ns,duration_ns,grid,block,device_memory_bytes\n".to_owned();
        let mut now_us = 1;
        let mut launch = |Kernel { name, us, blocks }: &Kernel, idle_us: u64| {
            let (kind, config) = match name.starts_with("mem") {
                true => ("transfer", ",".to_owned()),
                false => ("kernel", format!("{blocks}x1x1,256x1x1")),
            };
            now_us += idle_us;
            text += &format!("\"{name}\",{kind},{now_us}000,{us}000,{config},{}\n", self.memory_mib << 20);
            now_us += us;
        };
        for name in ["fill", &self.round[0].name, &self.round[0].name, "init"] {
            launch(&kernel(name, self.setup_us, 2), 1000);
        }
        for _ in 0..self.rounds + if self.is_timed { run } else { 0 } {
            for (at, kernel) in self.round.iter().enumerate() {
                launch(kernel, if at == 0 { self.idle_us } else { 1 });
            }
        }
        text
    }
}
