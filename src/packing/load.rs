//! The room left in one bin as items go in.

use crate::item::Item;

#[derive(Clone)]
pub struct Load {
    pub free: Vec<i64>,
    /// For each rule, how many counted items there are, and how many the present items accept.
    rules: Vec<(u32, u32)>,
}

impl Load {
    pub fn new(room: &[i64], rules: usize) -> Self {
        Self { free: room.to_vec(), rules: vec![(0, u32::MAX); rules] }
    }

    /// How many more of the item fit.
    pub fn copies(&self, item: &Item) -> u32 {
        let mut copies = i64::from(u32::MAX);
        for (amount, free) in item.size.iter().zip(&self.free) {
            if *amount > 0 {
                if amount > free {
                    return 0;
                }
                copies = copies.min(free / amount);
            }
        }
        let mut copies = copies as u32;
        for used in &item.rules {
            let (count, cap) = self.rules[used.rule];
            match cap.min(used.cap).checked_sub(count) {
                None => return 0,
                Some(left) if used.adds > 0 => copies = copies.min(left / used.adds),
                Some(_) => {}
            }
        }
        copies
    }

    pub fn add(&mut self, item: &Item, copies: u32) {
        if copies == 0 {
            return;
        }
        for (free, amount) in self.free.iter_mut().zip(&item.size) {
            *free -= amount * i64::from(copies);
        }
        for used in &item.rules {
            let (count, cap) = &mut self.rules[used.rule];
            *count += used.adds * copies;
            *cap = used.cap.min(*cap);
        }
    }

    /// Runs `visit` with the copies added, and takes them out again.
    pub fn with(&mut self, item: &Item, copies: u32, visit: impl FnOnce(&mut Self)) {
        let before: Vec<(u32, u32)> = item.rules.iter().map(|used| self.rules[used.rule]).collect();
        self.add(item, copies);
        visit(self);
        for (free, amount) in self.free.iter_mut().zip(&item.size) {
            *free += amount * i64::from(copies);
        }
        for (used, before) in item.rules.iter().zip(before) {
            self.rules[used.rule] = before;
        }
    }
}
