//! How much of a request each client may hold, so that memory does not grow with the number of clients.

/// Every client may hold this much of a request, whatever the others hold.
const SMALL_REQUEST_BYTES: usize = 32 << 10;

/// The client that is furthest may always go on. All others share a budget.
pub struct Crowd {
    furthest: usize,
    others: usize,
    budget: usize,
}

impl Crowd {
    pub fn new(held: impl Iterator<Item = usize>, budget: usize) -> Crowd {
        let (furthest, total) = held.fold((0, 0), |(furthest, total), held| (held.max(furthest), total + held));
        Crowd { furthest, others: total - furthest, budget }
    }

    /// For a client that has `held` bytes now.
    pub fn room(&self, held: usize) -> usize {
        if held == self.furthest {
            return usize::MAX;
        }
        self.budget.saturating_sub(self.others - held).max(SMALL_REQUEST_BYTES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_furthest_client_takes_no_room_from_the_others() {
        let held = [12 << 20, 7 << 20, 1 << 20, 0];
        let crowd = Crowd::new(held.into_iter(), 8 << 20);
        assert_eq!(held.map(|held| crowd.room(held)), [usize::MAX, 7 << 20, 1 << 20, SMALL_REQUEST_BYTES]);
        assert_eq!(Crowd::new([12 << 20, 0].into_iter(), 8 << 20).room(0), 8 << 20);
    }
}
