plait_pytest(protocol .)
