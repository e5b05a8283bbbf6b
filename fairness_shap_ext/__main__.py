"""``python -m fairness_shap_ext``."""

import sys

from fairness_shap_ext.cli import main

if __name__ == "__main__":
    sys.exit(main())
